def check_model(model):
    pass

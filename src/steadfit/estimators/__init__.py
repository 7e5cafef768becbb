"""The models as scikit-learn estimators. Nothing outside this package imports scikit-learn.

That import takes longer than most fits, so the command line uses the models beneath.
"""

// study.py writes results.json and the figures, and compiles this file beside them.
#let (rows, names, descent, corruption, sweep, splits, limits, code) = json("results.json")

#let ink = rgb("#1f5f99")
#let title = "Robust and locally weighted regression on Boston housing"
#set document(title: title, date: none)
#set page(paper: "a4", margin: (x: 2.5cm, y: 2.2cm), numbering: "1")
#set text(font: "Libertinus Serif", size: 10.5pt)
#set par(justify: true, leading: 0.6em, spacing: 0.95em)
#set table(stroke: none, inset: (x: 7pt, y: 3.2pt))
#set figure(gap: 0.6em)
#set heading(numbering: "1(a)")
#show heading: it => block(above: 1.5em, below: 0.8em, sticky: true, text(fill: ink)[
  #let n = counter(heading).at(it.location())
  #if n.len() == 1 [#n.first()] else { numbering("1(a)", ..n) } #h(0.5em) #it.body
])
#show math.equation.where(block: false): box
#show figure: set block(above: 1.2em, below: 1.3em)
#show figure.caption: set text(size: 9.5pt)
#show figure.where(kind: table): set text(size: 9.8pt)
#show raw.where(block: true): it => block(
  width: 100%, fill: luma(247), inset: 8pt, radius: 2pt, breakable: false, text(size: 8pt, it),
)

#let num(x, digits: 2) = {
  let scaled = str(int(calc.round(calc.abs(x) * calc.pow(10, digits))))
  let padded = "0" * calc.max(0, digits + 1 - scaled.len()) + scaled
  let shown = if digits == 0 { padded } else { padded.slice(0, -digits) + "." + padded.slice(-digits) }
  (if x < 0 and scaled != "0" { "−" } else { "" }) + shown
}
#let whole = num.with(digits: 0)
#let percent(x) = whole(100 * x) + "%"
#let power(exponent) = [10#super(typographic: false, whole(exponent))]
#let sci(x, round: calc.round) = if x == 0 [0] else if x >= 0.01 and x < 1e4 { num(x) } else {
  let exponent = calc.floor(calc.log(x))
  let digit = round(x / calc.pow(10.0, exponent))
  if digit == 10 { power(exponent + 1) } else { box[#whole(digit) × #power(exponent)] }
}
#let bound = sci.with(round: calc.ceil)
#let picture(name, caption) = figure(image(name + ".svg", width: 100%), caption: caption)
#let result(body) = block(
  width: 100%, fill: ink.lighten(94%), stroke: (left: 1.5pt + ink), inset: 9pt, breakable: false,
  body,
)
#let rule = table.hline(stroke: 0.6pt)
#let (w, x, y, t, v, c, X, A, I, M) = "wxytvcXAIM".clusters().map(s => math.bold(math.upright(symbol(s))))
#let T = math.top
#let (huber, squares) = (corruption.Huber, corruption.at("Least squares"))
#let (tiny, huge) = (limits.decades.first(), limits.decades.last())

#block(text(size: 21pt, weight: "bold", fill: ink, hyphenate: false, par(justify: false, leading: 0.45em)[
  Robust and locally weighted regression \ on Boston housing
]))
#line(length: 100%, stroke: 0.6pt + ink)

The data holds #names.len() features of #rows census tracts and each tract's median home price, in
thousands of dollars (Harrison and Rubinfeld, 1978).#footnote[The feature `B` is derived from race,
and scikit-learn dropped the data set for that reason.]
Part 1 fits one linear model that resists wrong prices. Part 2 fits a new linear model for each
prediction. The programs `q1.py` and `q2.py` state the two methods in plain NumPy. The numbers and
figures come from the `steadfit` library and are checked against those programs; #box[`make demo`]
recomputes them all.

= Robust regression

== The Huber loss

For a prediction $y$ and a target $t$, the Huber loss with threshold $delta > 0$ is
$L_delta (y, t) = H_delta (y - t)$, where
$ H_delta (a) = cases(1/2 a^2 & "if" abs(a) <= delta\,, delta (abs(a) - 1/2 delta) quad & "if" abs(a) > delta.) $

#picture("losses")[The squared loss $1/2 (y - t)^2$ and the Huber loss for $t = 0$ (left), and their slopes (right).] <losses>

The two losses are equal for residuals up to $delta$. Beyond it the squared loss keeps growing
quadratically, and the Huber loss only linearly (@losses): a residual of $10 delta$ costs
$50 delta^2$ under the first and $9.5 delta^2$ under the second.

The slope explains the robustness. A fit settles where the rows' pulls balance, and each row pulls
in proportion to the slope of its loss. Under the squared loss that slope is the residual itself, so
one wild target can drag the fit arbitrarily far. Under the Huber loss it never exceeds $delta$ in
size: once a target is more than $delta$ from the fit, moving it further away changes nothing. This
protects against outlying targets. It does not protect against outlying features, which multiply
the pull.

== Derivatives

Differentiate each piece. Where $abs(a) < delta$, the derivative of $1/2 a^2$ is $a$. Where
$a > delta$, that of $delta (a - 1/2 delta)$ is $delta$. Where $a < -delta$, that of
$delta (-a - 1/2 delta)$ is $-delta$. At $a = plus.minus delta$ the pieces agree in value,
$1/2 delta^2$, and in slope, $plus.minus delta$, so the derivative exists everywhere:
$ H'_delta (a) = cases(a & "if" abs(a) <= delta, delta "sign"(a) quad & "if" abs(a) > delta)
  quad = quad min(max(a, -delta), delta). $

#block(sticky: true)[The model is $y = #w^#T #x + b = sum_j w_j x_j + b$, so $partial y slash partial w_j = x_j$ and
$partial y slash partial b = 1$. Also $partial L_delta slash partial y = H'_delta (y - t)$. By the
chain rule,]
#result[$
  (partial L_delta) / (partial #w) = (partial L_delta) / (partial y) (partial y) / (partial #w)
  = H'_delta (y - t) thin #x, wide
  (partial L_delta) / (partial b) = (partial L_delta) / (partial y) (partial y) / (partial b)
  = H'_delta (y - t).
$]

== Gradient descent

Stack the $N$ inputs as the rows of $#X$ and the targets in $#t$. The cost is the mean loss,
so its gradient is the mean of the gradients above. Writing $g_i = H'_delta (#w^#T #x _i + b - t_i)$,
$ cal(E) = 1/N sum_i H_delta (#w^#T #x _i + b - t_i), quad
  (partial cal(E)) / (partial #w) = 1/N sum_i g_i #x _i, quad
  (partial cal(E)) / (partial b) = 1/N sum_i g_i. $
The last two sums are matrix products. With $H'_delta$ applied to
each entry, one step at learning rate $alpha$ is
#result[$
  bold(upright(g)) = H'_delta (#X #w + b bold(1) - #t), wide
  #w <- #w - alpha / N #X^#T bold(upright(g)), wide
  b <- b - alpha / N bold(1)^#T bold(upright(g)).
$]
In `q1.py`, which calls the targets `y` and starts from $#w = bold(0)$ and $b = 0$:
#raw(code.gradient_descent, lang: "python", block: true)

#assert(descent.lr < 2 / descent.curvature)
*Settings.* The features are standardised, and $delta = #descent.delta$ thousand dollars. The slope
of $H'_delta$ lies between 0 and 1, so the cost is convex and its curvature is at most the largest
eigenvalue of $[#X, bold(1)]^#T [#X, bold(1)] slash N$, which is #num(descent.curvature). Any
$alpha < 2 slash #num(descent.curvature) = #num(2 / descent.curvature, digits: 3)$ therefore lowers
the cost at every step short of the minimum. We take $alpha = #descent.lr$.

#assert(descent.gap_to_optimum < 1e-3 and descent.outliers_above > 0.8 * descent.outliers)
*Result.* In #descent.num_iter steps the cost falls from #num(descent.first_cost) to
#num(descent.last_cost, digits: 4) (@descent). Every coefficient is then within
#bound(descent.gap_to_optimum) of the minimiser that `HuberRegressor` finds by a different method, and
within #bound(descent.gap_to_q1) of the result of `q1.py`. Of the residuals,
#percent(descent.beyond_delta) lie on the linear part of the loss. Even the true prices have
#descent.outliers outliers (beyond three robust standard deviations), and #descent.outliers_above of
them lie above the fit.

#picture("descent")[The cost during descent (left), and the Huber fit to the true prices (right).] <descent>

#assert(huber.moved < squares.moved / 10 and huber.errors.at(1) < 1.05 * huber.errors.at(0))
*Corrupted prices.* Now multiply #corruption.count of the #rows prices by ten, as a slipped decimal
point would, and fit again (@corruption, @coefficients). The least-squares predictions move by
#num(squares.moved) on average, and their mean absolute error on the intact rows goes from
#num(squares.errors.at(0)) to #num(squares.errors.at(1)). The Huber predictions move by
#num(huber.moved), and their error goes from #num(huber.errors.at(0), digits: 3) to
#num(huber.errors.at(1), digits: 3).

#picture("corruption")[Each tract's prediction before and after the corruption (left; the diagonal means no change), and the mean absolute error as more prices are corrupted (right).] <corruption>

#figure(
  text(size: 7.6pt, table(
    columns: (auto,) + (1fr,) * (names.len() + 1),
    align: (left,) + (right,) * (names.len() + 1),
    inset: (x: 1pt, y: 3.2pt),
    rule, [], ..names.map(name => text(size: 6pt, name)), $b$, rule,
    ..for (name, fit) in (("Huber", huber), ("Least squares", squares)) {
      (strong(name), ..fit.coefficients.at(0).map(num), [#h(0.6em) corrupted], ..fit.coefficients.at(1).map(num), rule)
    },
  )),
  caption: [Coefficients of the standardised features, with the true and the corrupted prices.],
) <coefficients>

= Locally weighted regression

== Weighted ridge regression

In this part $y_i$ is a target. Given weights $a_i >= 0$ and a penalty $lambda > 0$, let
$#A = "diag"(a_1, dots, a_N)$ and
$ J(#w) = 1/2 sum_(i=1)^N a_i (y_i - #w^#T #x _i)^2 + lambda/2 norm(#w)^2. $

#result[*Claim.* $J$ has exactly one minimiser, $#w^* = (#X^#T #A #X + lambda #I)^(-1) #X^#T #A #y$.]

*Proof.* Write $#M = #X^#T #A #X + lambda #I$, which is symmetric, and $#c = #X^#T #A #y$.

+ _$J$ is a quadratic._ Entry $i$ of $#y - #X #w$ is $y_i - #w^#T #x _i$, and the two cross terms
  below are the same scalar, so
  $ J(#w) &= 1/2 (#y - #X #w)^#T #A (#y - #X #w) + lambda/2 #w^#T #w \
    &= 1/2 #y^#T #A #y - #w^#T #X^#T #A #y + 1/2 #w^#T #X^#T #A #X #w + lambda/2 #w^#T #w \
    &= 1/2 #y^#T #A #y - #w^#T #c + 1/2 #w^#T #M #w. $

+ _$#M$ is positive definite._ For any $#v != bold(0)$,
  $ #v^#T #M #v = sum_i a_i (#x _i^#T #v)^2 + lambda norm(#v)^2 >= lambda norm(#v)^2 > 0. $
  So $#M #v != bold(0)$, $#M$ is invertible, and $#w^* = #M^(-1) #c$ exists. It is where the gradient
  $nabla J = #M #w - #c$ vanishes.

+ _Every other point is worse._ Any other point is $#w^* + #v$ with $#v != bold(0)$. Expand step 1,
  then use $#M #w^* = #c$ and step 2:
  $ J(#w^* + #v) - J(#w^*) = #v^#T (#M #w^* - #c) + 1/2 #v^#T #M #v = 1/2 #v^#T #M #v > 0. quad qed $

With $lambda = 0$ the same proof holds if the rows of positive weight span the feature space.

== The algorithm

To predict at a point $#x$ with bandwidth $tau$:

+ Score each training row by its distance: $s_i = -norm(#x - #x _i)^2 slash (2 tau^2)$.
+ Turn the scores into weights that sum to 1: $a_i = exp(s_i) slash sum_j exp(s_j)$, the softmax.
+ Solve $(#X^#T #A #X + lambda #I) #w = #X^#T #A #y$, and return $hat(y) = #x^#T #w$.

Nothing is trained in advance. With $d$ features, each prediction costs $O(N d^2 + d^3)$. In
`q2.py`, the $N times N$ matrix $#A$ is never formed:
#raw(code.softmax + "\n" + code.LRLS, lang: "python", block: true)

*Why a solver, and no inverse.* Only the vector $#M^(-1) #c$ is needed. Solving for it takes one
factorisation, about $2/3 d^3$ operations, where inverting takes about $2 d^3$. The solver is also
backward stable in practice: its answer solves a system within rounding error of the given one.
Multiplying by a computed inverse has no such guarantee, and can leave a residual larger by the
condition number of $#M$. The raw features have such different scales that this number is
#sci(limits.condition) even when all the rows have equal weight.

*Why the softmax subtracts its maximum.* For any $m$,
$ exp(s_i - m) / (sum_j exp(s_j - m)) = (e^(-m) exp(s_i)) / (e^(-m) sum_j exp(s_j)) = a_i, $
so the subtraction changes nothing in exact arithmetic. In double precision, though, $exp(s)$ is 0
for $s$ below about $-745$. If every score is that low, each weight is $0 slash 0$. One validation row is
#num(limits.farthest, digits: 1) from its nearest training row, so this would happen for any $tau$ below
#num(limits.farthest / calc.sqrt(2 * 745), digits: 1). With $m = max_j s_j$, the largest term is
exactly 1, so the denominator lies between 1 and $N$.

== Choosing the bandwidth

The inputs are a column of ones and the #names.len() raw features, and $lambda = 10^(-5)$. A seeded
random split keeps #sweep.train_rows rows for training and holds out #sweep.validation_rows (30%).
Each loss is the mean of $1/2 (hat(y) - y)^2$, at 200 log-spaced $tau$ from 10 to 1000. A training
row is predicted from all the training rows, itself included.

#picture("sweep")[Training and validation loss against the bandwidth.] <sweep>

#assert(sweep.training_rises and sweep.best.at(1) < 0.8 * calc.min(sweep.first.at(1), sweep.last.at(1)))
The training loss rises with $tau$ throughout, from #num(sweep.first.at(0)) to #num(sweep.last.at(0))
(@sweep), so it cannot choose $tau$. The validation loss is U-shaped. At $tau = 10$ it is
#num(sweep.first.at(1)), because each fit follows the noise of a few rows. At $tau = 1000$ it is
#num(sweep.last.at(1)), because the model is almost one plane. *It is lowest, #num(sweep.best.at(1)),
at $bold(tau = #whole(sweep.best_tau))$*, and within 5% of that from #whole(sweep.near_best.at(0)) to
#whole(sweep.near_best.at(1)). At the #sweep.checked_taus bandwidths compared, the losses from `q2.py`
agree with these to a relative #bound(sweep.gap_to_q2).
#if sweep.last.at(1) < sweep.last.at(0) [That validation falls below training at large $tau$ is the
  luck of this split.]

#picture("splits")[Validation loss on #splits.count random splits. Some curves leave the top of the plot at small $tau$.] <splits>

#assert(splits.best_tau.last() > 2 * splits.best_tau.first() and splits.common_excess < 0.1)
*Between splits* the best $tau$ varies widely (@splits). Over #splits.count splits it runs from
#whole(splits.best_tau.at(0)) to #whole(splits.best_tau.at(4)), with median
#whole(splits.best_tau.at(2)) and the middle half between #whole(splits.best_tau.at(1)) and
#whole(splits.best_tau.at(3)). The lowest loss runs from #num(splits.lowest.at(0)) to
#num(splits.lowest.at(2)), with median #num(splits.lowest.at(1)), and each of these is a little
optimistic, since the same rows chose $tau$. One split thus fixes $tau$ only roughly, but a rough
value serves. The single choice $tau = #whole(splits.common_tau)$, where the median curve is lowest,
costs the median split #percent(splits.common_excess) more than its own best, and beats $tau = 1000$
on #splits.common_wins of the #splits.count splits.

These values of $tau$ belong to the raw units. #raw(names.at(limits.widest.at(0))) and
#raw(names.at(limits.widest.at(1))) make up #percent(limits.spread) of the mean squared distance between
rows, so "near" mostly means near in those two.

== The two limits

*As $tau -> infinity$,* every score tends to 0 and every weight to $1 slash N$, wherever $#x$ is. All
predictions then share one global ridge fit,
$ #w _infinity = (1/N #X^#T #X + lambda #I)^(-1) 1/N #X^#T #y = (#X^#T #X + N lambda #I)^(-1) #X^#T #y. $
Both losses should level off at those of this linear model, which underfits.

*As $tau -> 0$,* let row $n$ be the one nearest to $#x$. For any other row $i$,
$ a_i / a_n = exp(-(norm(#x - #x _i)^2 - norm(#x - #x _n)^2) / (2 tau^2)) -> 0, $
so all the weight goes to row $n$. (Tied rows would share it. This split has no tie.) The system
becomes $(#x _n #x _n^#T + lambda #I) #w = y_n #x _n$. Since
$(#x _n #x _n^#T + lambda #I) #x _n = (norm(#x _n)^2 + lambda) #x _n$, its solution is a multiple of
$#x _n$:
$ #w _0 = (y_n #x _n) / (norm(#x _n)^2 + lambda), wide hat(y) = y_n (#x^#T #x _n) / (norm(#x _n)^2 + lambda). $
This is the nearest neighbour's price, times a factor that is near 1 when $#x$ is near $#x _n$. A
training row is its own nearest row, so its error is $-lambda y_n slash (norm(#x _n)^2 + lambda)$, and the
training loss should vanish but for that trace of the penalty. The validation loss should level off
at that of a one-neighbour rule, which overfits.

#picture("limits")[The losses over ten decades of $tau$.] <limits>

#assert(limits.ties == 0 and tiny.gap_to_zero < 1e-6 and huge.gap_to_infinity < 1e-6 and tiny.train < 1e-12)
#assert(calc.min(tiny.validation, huge.validation) > sweep.best.at(1))
*Both happened* (@limits, @decades). At $tau = 10^7$ all #rows predictions are within
#bound(huge.gap_to_infinity) of the global fit's. At $tau = 10^(-3)$ they are within #bound(tiny.gap_to_zero)
of the nearest-row formula, and the training loss is #sci(tiny.train). Both limits validate worse,
at #num(limits.infinity.validation) and #num(limits.zero.validation), than the #num(sweep.best.at(1))
of the best $tau$.

#figure(
  table(
    columns: 6,
    align: (left,) + (right,) * 5,
    rule,
    $tau$, [Effective \ rows], [Training \ loss], [Validation \ loss], [Largest gap to \ the $tau -> 0$ formula], [Largest gap to \ the global fit],
    rule,
    emph[Predicted, $tau -> 0$], [1.0], sci(limits.zero.train), num(limits.zero.validation), [], [],
    ..for row in limits.decades {
      (power(calc.log(row.tau)), num(row.rows, digits: 1), sci(row.train), num(row.validation), bound(row.gap_to_zero), bound(row.gap_to_infinity))
    },
    emph[Predicted, $tau -> infinity$], num(sweep.train_rows, digits: 1), num(limits.infinity.train), num(limits.infinity.validation), [], [],
    rule,
  ),
  caption: [The approach to both limits. Effective rows are $1 slash sum_i a_i^2$, as a median over the validation rows.],
) <decades>

#assert(limits.peak.tau < 10 and limits.peak.validation > 1.1 * tiny.validation and limits.peak.rows < names.len() + 1)
#assert(sweep.last.at(1) > 0.9 * huge.validation and sweep.first.at(0) > 0.1)
The range of 2(c) shows only part of this. At $tau = 1000$ the validation loss,
#num(sweep.last.at(1)), is close to its limit. At $tau = 10$ the training loss is still
#num(sweep.first.at(0)), far from vanishing. Nor does the validation loss rise steadily as $tau$
shrinks: it peaks at #num(limits.peak.validation, digits: 1) near $tau = #num(limits.peak.tau, digits: 1)$
and then falls back. There a typical fit rests on #num(limits.peak.rows, digits: 1) effective rows
for its #(names.len() + 1) coefficients. Rows of tiny weight can still outweigh the penalty and tilt
the plane, so it extrapolates erratically. Only when their weights fall well below $lambda$ does the penalty
take over.

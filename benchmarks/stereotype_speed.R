# The rank-one reduced-rank multinomial model, which is the stereotype model with free scores.
people <- read.csv("people.csv")
people$level <- factor(people$level)

timed <- function(epsilon) {
  fit <- NULL
  run <- function() {
    set.seed(1)
    fit <<- rrvglm(level ~ Age + Poverty + BMI, multinomial(refLevel = 1), people, Rank = 1, epsilon = epsilon, maxit = 200)
  }
  time <- seconds(run, batch = 1)
  parts <- Coef(fit)
  last <- tail(c(parts@A), 1)
  list(seconds = time, loglik = logLik(fit), scores = c(0, parts@A) / last, coef = c(parts@C) * last)
}

report("1e-12" = timed(1e-12), "1e-7 (its default)" = timed(1e-7))

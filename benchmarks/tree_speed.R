# One fit with gnm and fixest, and the day-type tree with a gnm refit for each candidate.
setFixest_nthreads(1)

conditional <- function(days, columns) {
  gnm(y ~ columns, eliminate = factor(stratum), family = quasipoisson, data = cbind(days["y"], days["stratum"]))
}

grow <- function(days, behind, inside, node) {
  levels <- as.matrix(days[grep("^level", names(days))])
  best <- list(p = 0.15)
  for (exposure in seq_len(ncol(levels))) for (level in 1:3) {
    high <- inside & levels[, exposure] > level
    if (min(sum(high), sum(inside & !high)) < 60) next
    fit <- conditional(days, cbind(behind, as.numeric(high)))
    last <- ncol(behind) + 1
    p <- 2 * pnorm(-abs(coef(fit)[[last]]) / sqrt(vcov(fit)[last, last]))
    if (p < best$p) best <- list(p = p, high = high)
  }
  if (is.null(best$high)) return(NULL)
  low <- inside & !best$high
  c(
    setNames(best$p, node),
    grow(days, cbind(behind, best$high), low, 2 * node),
    grow(days, cbind(behind, low), best$high, 2 * node + 1)
  )
}

confounders <- function(days) as.matrix(days[grep("^z", names(days))])

days <- read.csv("single.csv")
z <- confounders(days)
by_gnm <- function() conditional(days, z)
by_fixest <- function() feglm.fit(days$y, z, days["stratum"], family = "quasipoisson", notes = FALSE)

seoul <- read.csv("seoul.csv")
seoul <- seoul[rowSums(seoul[grep("^level", names(seoul))] > 1) > 0, ]
tree <- function() grow(seoul, confounders(seoul), rep(TRUE, nrow(seoul)), 1)

report(
  gnm = list(seconds = seconds(by_gnm), coef = unname(c(coef(by_gnm())))),
  fixest = list(seconds = seconds(by_fixest), coef = unname(coef(by_fixest()))),
  tree = list(seconds = seconds(tree, 1), p_values = as.list(tree()))
)

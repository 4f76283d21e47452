# The pooled model with gnm: each city's confounders in columns of their own.
days <- read.csv("pooled.csv")
z <- as.matrix(days[grep("^z", names(days))])
own <- do.call(cbind, lapply(unique(days$city), function(city) z * (days$city == city)))
mixtures <- as.matrix(days[grep("^m", names(days))])
columns <- cbind(own, mixtures)
pooled <- function() {
  gnm(y ~ columns, eliminate = factor(stratum), family = quasipoisson, data = days[c("y", "stratum")])
}

report(seconds = seconds(pooled, 2), coef = unname(tail(c(coef(pooled())), ncol(mixtures))))

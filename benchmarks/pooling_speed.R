days <- read.csv("days.csv")
days$date <- as.Date(days$date)

first_stage <- function(region) {
  basis <- crossbasis(
    region$temp, lag = 21,
    argvar = list(knots = quantile(region$temp, c(0.1, 0.75, 0.9))),
    arglag = list(knots = logknots(21, 3))
  )
  fit <- glm(death ~ basis + weekdays(date) + ns(date, 112), quasipoisson, region)
  crossreduce(basis, fit, cen = median(region$temp))
}

pooled <- NULL
time <- seconds(batch = 1, function() {
  curves <- lapply(split(days, days$region), first_stage)
  pooled <<- mixmeta(t(sapply(curves, coef)), lapply(curves, vcov))
  blup(pooled, vcov = TRUE)
})
report(seconds = time, coef = unname(coef(pooled)))

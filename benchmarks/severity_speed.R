# One chain of pgmultinomr, with its standard normal priors. Its gamma begins with the intercept.
table_of <- function(name) unname(as.matrix(read.csv(paste0(name, ".csv"))))
y <- table_of("outcomes")
x <- table_of("exposures")
w <- table_of("confounders")
n_iterations <- read.csv("settings.csv")$iterations

set.seed(2015)
time <- system.time(fit <- pgmultinom(n_iterations, y = y, x = x, w = w))
coef <- Map(function(beta, gamma) t(rbind(gamma[1, ], beta, gamma[-1, ])), fit$beta, fit$gamma)
cat("\n")
report(seconds = sum(time[1:2]), coef = coef)

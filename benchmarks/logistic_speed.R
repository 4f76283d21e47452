people <- read.csv("people.csv")
fit <- NULL
time <- seconds(function() fit <<- coef(summary(glm(y ~ ., binomial, people))), batch = 1)
report(seconds = time, coef = unname(fit[-1, 1]))

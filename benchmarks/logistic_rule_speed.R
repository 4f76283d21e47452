# One logistic rule of up to four leaves by LogicReg's default annealing, from each of nine seeds.
search <- function(seed, people) {
  x <- as.matrix(people[names(people) != "y"])
  time <- system.time(capture.output(fit <- logreg(
    people$y, x,
    type = 3, select = 1, ntrees = 1, nleaves = 4, seed = seed,
    tree.control = logreg.tree.control(minmass = 15)
  )))
  holds <- eval.logreg(fit$model$trees[[1]], x)
  list(seconds = sum(time[1:2]), deviance = deviance(glm(people$y ~ holds, binomial)))
}

files <- list.files(pattern = "csv$")
runs <- lapply(files, function(file) lapply(1:9, search, read.csv(file)))
do.call(report, setNames(runs, sub(".csv", "", files, fixed = TRUE)))

# One tree of up to eight leaves by LogicReg's default annealing, from each of five seeds.
search <- function(seed, days) {
  time <- system.time(capture.output(fit <- logreg(
    days$y, as.matrix(days[names(days) != "y"]),
    type = 2, select = 1, ntrees = 1, nleaves = 8, seed = seed,
    tree.control = logreg.tree.control(minmass = 15)
  )))
  drop <- sum((days$y - mean(days$y))^2) - sum((days$y - predict(fit))^2)
  list(seconds = sum(time[1:2]), score = drop)
}

files <- list.files(pattern = "csv$")
runs <- lapply(files, function(file) lapply(1:5, search, read.csv(file)))
do.call(report, setNames(runs, sub(".csv", "", files, fixed = TRUE)))

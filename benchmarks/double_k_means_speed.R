# doublekm with its default tolerance and z-scores. Each row of genotypes is a string of digits.
settings <- read.csv("settings.csv")
rows <- read.csv("cells.csv", colClasses = "character")$row
x <- t(vapply(rows, function(row) utf8ToInt(row) - 48, numeric(settings$p), USE.NAMES = FALSE))

run <- function(seed) {
  set.seed(seed)
  time <- system.time(fit <- doublekm(x, settings$K, settings$Q, Rndstart = 20))
  list(seconds = sum(time[1:2]), rows = max.col(fit$U), columns = max.col(fit$V))
}

report(runs = lapply(seq_len(settings$repeats), run))

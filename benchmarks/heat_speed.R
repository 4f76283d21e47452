# For each table, the size by 10-fold cross-validation and then the rule, as in the heat paper.
search <- function(file) {
  days <- read.csv(file)
  x <- as.matrix(days[names(days) != "y"])
  limits <- logreg.tree.control(minmass = 15)
  time <- system.time(capture.output({
    folds <- logreg(days$y, x, type = 2, select = 3, ntrees = 1, nleaves = c(1, 8), kfold = 10, seed = 1, tree.control = limits)
    scores <- folds$cvscores[folds$cvscores$k == 10, ]
    size <- scores$nleaf[which.min(scores$test.ave)]
    fit <- logreg(days$y, x, type = 2, select = 1, ntrees = 1, nleaves = size, seed = 1, tree.control = limits)
  }))
  drop <- sum((days$y - mean(days$y))^2) - sum((days$y - predict(fit))^2)
  list(seconds = sum(time[1:2]), size = size, score = drop)
}

report(searches = lapply(list.files(pattern = "csv$"), search))

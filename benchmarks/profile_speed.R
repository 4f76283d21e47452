# One PReMiuM run with its default priors, and its post-processing.
days <- read.csv("days.csv")
sweeps <- read.csv("sweeps.csv")
exposures <- grep("^x", names(days), value = TRUE)
cpu <- function(work) sum(system.time(capture.output(work))[1:2])

sampling <- cpu(run <- profRegr(
  exposures, grep("^z", names(days), value = TRUE), outcome = "y", outcomeT = "expected", data = days,
  nBurn = sweeps$warmup, nSweeps = sweeps$draws, nClusInit = sweeps$clusters, seed = 1,
  yModel = "Poisson", xModel = "Normal", extraYVar = TRUE, useHyperpriorR1 = FALSE
))
afterwards <- cpu({
  partition <- calcOptimalClustering(calcDissimilarityMatrix(run))
  clusters <- calcAvgRiskAndProfile(partition)
})

# The hyperparameters that it used, which are not all those of its help page.
run_log <- readLines("output_log.txt")
logged <- function(name, n = 1) {
  rest <- run_log[grep(paste0("^", name, ":"), run_log):length(run_log)]
  scan(text = sub("^\\w+:", "", rest), n = n, quiet = TRUE)
}
width <- length(exposures)
numbers <- c(
  "shapeAlpha", "rateAlpha", "kappa0", "dofTheta", "sigmaTheta", "dofBeta", "sigmaBeta",
  "shapetauEpsilon", "ratetauEpsilon"
)
priors <- c(sapply(numbers, logged, simplify = FALSE), list(
  mu0 = logged("mu0", width),
  Tau0 = matrix(logged("Tau0", width^2), width),
  R0 = matrix(logged("R0", width^2), width)
))

report(
  sampling = sampling, afterwards = afterwards, priors = priors, labels = partition$clustering - 1,
  risk = matrix(clusters$risk, sweeps$draws), profile = clusters$profile,
  coef = unname(as.matrix(read.table("output_beta.txt"))),
  sigma = scan("output_sigmaEpsilon.txt", quiet = TRUE)
)

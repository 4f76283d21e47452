# The median CPU time of a call, after one call to warm up. Calls are timed in batches, since R's
# clock ticks in milliseconds and its garbage is collected only now and then.
seconds <- function(call, batch = 20) {
  call()
  median(replicate(5, sum(system.time(for (i in seq_len(batch)) call())[1:2]))) / batch
}

report <- function(...) cat(toJSON(list(...), digits = NA, auto_unbox = TRUE), "\n")

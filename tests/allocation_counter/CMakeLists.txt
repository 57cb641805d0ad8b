add_library(allocation_counter MODULE counter.c)
acmd_strict(allocation_counter)

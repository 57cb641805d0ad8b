acmd_library(base fmt::fmt absl::strings absl::flat_hash_map absl::flat_hash_set absl::node_hash_map absl::inlined_vector)

pkg_check_modules(VERBS REQUIRED IMPORTED_TARGET GLOBAL libibverbs)
pkg_check_modules(UMAD REQUIRED IMPORTED_TARGET GLOBAL libibumad)
pkg_check_modules(NL_ROUTE REQUIRED IMPORTED_TARGET GLOBAL libnl-route-3.0)
acmd_library(fabric acmd_ib acmd_io PkgConfig::VERBS PkgConfig::UMAD PkgConfig::NL_ROUTE)

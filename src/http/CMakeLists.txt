pkg_check_modules(MICROHTTPD REQUIRED IMPORTED_TARGET GLOBAL libmicrohttpd)
acmd_library(http acmd_io PkgConfig::MICROHTTPD)

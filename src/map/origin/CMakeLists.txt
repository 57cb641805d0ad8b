pkg_check_modules(CURL REQUIRED IMPORTED_TARGET GLOBAL libcurl)
acmd_library(origin acmd_base PkgConfig::CURL)
# CURLOPT_PROTOCOLS is deprecated, but Rocky 9 and Ubuntu 22.04 lack its successor.
target_compile_definitions(acmd_origin PRIVATE CURL_DISABLE_DEPRECATION)

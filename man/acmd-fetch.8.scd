acmd-fetch(8)

# NAME

acmd-fetch - read the fabric map's files for acmd

# DESCRIPTION

*acmd*(8) starts one *acmd-fetch* for each location of the fabric map that it
uses, and kills one that hangs. It has no capabilities, sleeps between
fetches, and ends with the daemon. It must lie in the same folder as *acmd*, and
is not meant to be run by hand.

# SEE ALSO

*acmd-map*(8), *acmd-config*(5)

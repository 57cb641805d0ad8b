acmd-serve(8)

# NAME

acmd-serve - serve the fabric map by HTTP for acmd-map

# DESCRIPTION

*acmd-map publish* starts one *acmd-serve* for every four processors, from one to
four, and hands it the files to serve. It opens no file and no device, and never
sees the signing key. It must lie in the same folder as *acmd-map*, and is not
meant to be run by hand.

# SEE ALSO

*acmd-map*(8)

acmd-metrics(8)

# NAME

acmd-metrics - serve acmd's metrics over HTTP

# DESCRIPTION

*acmd*(8) starts *acmd-metrics* where the option *metrics_listen* is set, and
gives it the listening socket and each page. It has no device and no
capability, and can open no file or socket. It is not run by hand.

# SEE ALSO

*acmd*(8), *acmd-config*(5)

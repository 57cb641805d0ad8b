acmd-map(8)

# NAME

acmd-map - publish all paths of an InfiniBand fabric as files, and keep them true

# SYNOPSIS

*acmd-map* {*publish*|*status*|*show*|*check*|*withdraw*} _folder_ [_option_]...

# DESCRIPTION

*acmd-map* computes every path from the tables of the subnet administrator (SA),
has the SA confirm each class of them, and writes them into _folder_. Hosts whose
*acmd*(8) has the option *fabric_map* fetch those files in place of asking the
SA. They stop using a map that is not renewed for 8 seconds.

Run it as root on a full member of the default partition. Its clock and those of
all hosts must agree within 2 seconds.

# COMMANDS

*publish*
	Make the map and keep it true, until SIGTERM or SIGINT. Where another
	publisher has the folder, stand by until that one ends.

*status*
	Print each partition's state: *whole*, *filling*, *stale*, *damaged*,
	*withdrawn*, or *retired* once it is gone. Also name the partitions that have
	no map, the progress of a long reading, and the 20 cables that slow the most
	paths. It succeeds once all maps that are not retired are whole.

*show*
	Print what the map holds, however old it is, with the hosts' names.

*check*
	Ask the SA for random paths of the map, and print those that differ.

*withdraw* [*--undo*]
	Stop all hosts from using the map, within 10 seconds, until *--undo*.

# OPTIONS

*--port* _device_[/_number_]
	For *publish* and *check*: the port to ask from. The default is the first that
	is active.

*--sa-key-file* _file_
	For both: a file that holds the SA key, such as *0x0123456789abcdef*. Only
	with it does the SA tell who is in which partition, and under NVIDIA's
	enhanced trust model anything at all. OpenSM ignores a wrong key's requests.

*--qos-policy* _file_|*none*
	For *publish*: the QoS policy file that the SM has loaded, or *none* if it has
	none. Without this, a fabric with QoS gets no answers for rdma_cm.

*--share* _percent_
	For *publish*: the most that it takes of the SA's time. The default is 25.

*--partition* _pkey_
	Map or show only this partition. For *publish* it may be repeated.

*-v*, *--verbose*
	For *publish*: also log that ports come, go or change.

*--paths*, *--from* _end_, *--to* _end_
	For *show*: list all paths, or those from or to this GID or LID.

*--service-id* _id_, *--qos-class* _n_
	For *show*: list those that a question with these fields gets.

*--json*
	For *status* and *show*: print JSON.

*--samples* _n_
	For *check*: how many paths of each partition. The default is 100.

# EXIT STATUS

0 where all is well, 1 where it is not, and 2 for wrong usage.

# FILES

_folder_/_pkey_/head, _folder_/_pkey_/_hash_.map
	A partition's map. A damaged file is written again, and an old one removed.

_folder_/metrics, _folder_/report.json, _folder_/names.json
	For Prometheus, *status* and *show*.

_folder_/withdrawn
	Is there while the map is withdrawn.

/etc/default/acmd-map
	Sets *ACMD_MAP_FLAGS* for *acmd-map.service*, which publishes in
	/var/lib/acmd-map.

# SEE ALSO

*acmd*(8), *acmd-config*(5), and map.md in /usr/share/doc/acmd

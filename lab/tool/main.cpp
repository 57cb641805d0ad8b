#include "tool/entry.h"
#include "tool/system.h"

namespace {

constexpr const char* kHelp = R"(acmlab runs programs on a software InfiniBand fabric, managed by OpenSM.

Starting and using a lab
  run [--hosts N | --topology FILE] [--partitions FILE] [--qos FILE] [--lmc N]
      [--sm-host HOST] [--no-sm] [-- COMMAND...]
  exec [--uid N [--gid N] [--net-caps]] HOST [-- COMMAND...]
  up HOST...                          answer ARP and ND without running anything
  interface PORT NAME [--pkey HEX] [ADDRESS/LENGTH...]

Looking
  hosts [--json] [HOST...]
  stats [--json] [--reset]            SA requests, datagrams, probes, drops and violations
  capture                             each packet as a line of JSON
  sa PORT HEX                         ask the SA, uncounted
  inject PORT {PORT | MGID} HEX [--pkey HEX] [--qkey N] [--qpn N]
         [--source-qpn N] [--sgid GID] [--slid N] [--no-grh]

Changing the fabric
  unplug PORT...                      replug PORT...
  sm {start | stop | restart | failover} [--keep]
  move-lid PORT... [--to LID]         prefix PREFIX
  partitions FILE                     qos {FILE | --off}
  routing ENGINE                      trunk {unplug | replug} SWITCH NUMBER
  phantoms FILE                       ports that only answer probes
  device {add | remove | fail | hang | resume} HOST[:DEVICE]
  ethernet PORT...                    require-grh PORT...
  event {port-active | port-error | lid-change | pkey-change | gid-change | sm-change | reregister} PORT...

Disturbing traffic (TRAFFIC is sa, to-sa, from-sa, peer, probe, probe-reply or all)
  drop TRAFFIC                        duplicate TRAFFIC
  delay TRAFFIC MS                    cut BYTES
  refuse {busy | unsupported | STATUS}
      each with [--percent N] [--seed N] [--count N] [--host HOST] [--attribute NAME] [--method NAME]
  heal

PORT is HOST, HOST:DEVICE, HOST:DEVICE:NUMBER or HOST:NUMBER.

Example
  acmlab run --hosts 4
  acmlab exec node1 -- acmd
  acmlab exec node2 -- acmd
  acmlab exec node1 -- acmctl resolve node2
)";

int run_command(const std::vector<std::string>& words) {
  lab::Words parsed{words};
  if (words.empty() || words[0] == "help" || parsed.flag("--help") || parsed.flag("-h")) {
    fmt::print(words.empty() ? stderr : stdout, "{}", kHelp);
    return words.empty() ? EXIT_FAILURE : EXIT_SUCCESS;
  }
  if (words[0] == "--version") {
    fmt::print("acmlab {}\n", ACMLAB_VERSION);
    return EXIT_SUCCESS;
  }
  const std::string name = parsed.operand("the command");
  if (name == "run") return lab::run_lab(parsed);
  if (name == "exec") lab::exec_on_host(parsed);
  lab::control(words);
  return EXIT_SUCCESS;
}

}  // namespace

int main(int argc, char** argv) try {
  const int status = run_command({argv + 1, argv + argc});
  lab::check(fflush(stdout), "write the output");
  return status;
} catch (const std::exception& error) {
  fprintf(stderr, "acmlab: %s\n", error.what());
  return EXIT_FAILURE;
}

# Completion for acmd, acmd-map, acmctl, acmlab and ib_acme. Commands and flags come from each program's own help.

_acmd_commands_in() {
  sed -n -E '/^Examples?:?$/q; s/^  ([a-z][a-z-]*)( .*)?$/\1\2/p' <<<"$1" |
    grep -o -E '^[a-z-]+| {3}[a-z-]+ [A-Z{]{2}| {3}[a-z-]+ \{' | grep -o -E '[a-z-]+'
}

# One column of the table that has this first heading, in the output of `acmctl COMMAND`.
_acmd_column() {
  timeout 1 acmctl "$1" 2>/dev/null |
    awk -v heading="$2" -v column="$3" 'NF == 0 { on = 0 } on { print $column } $1 == heading { on = 1 }'
}

# Each device and each of its ports. The daemon need not run.
_acmd_ports() {
  {
    _acmd_column status PORT 1
    compgen -G '/sys/class/infiniband/*/ports/*' | sed -E 's|^/sys/class/infiniband/||; s|/ports/|/|'
  } | sed 'p; s|/.*||' | sort -u
}

# The values of a flag, or the operands of a command.
_acmd_values() {
  case $1 in
    --rails | --port | --source) _acmd_ports ;;
    --port-gid) _acmd_column status PORT 3 ;;
    --pkey) _acmd_column status ENDPOINT 3 | sort -u ;;
    --rate) echo 10 20 40 56 100 200 400 800 ;;
    --mtu) echo 256 512 1024 2048 4096 ;;
    --sl) echo {0..15} ;;
    config) _acmd_column config OPTION 1 ;;
    log-level) echo info verbose debug ;;
    monitor) echo miss failure fabric daemon ;;
    'cache export') echo hosts routes ;;
  esac
}

_acmd_complete() {
  local current=${COMP_WORDS[COMP_CWORD]} program=${1##*/} help word commands='' words path=() flag=''
  help=$("$1" --help 2>&1)
  if [[ $program == acmctl || $program == acmd-map || $program == acmlab ]]; then
    commands=$(_acmd_commands_in "$help")
    for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
      [[ $'\n'$commands$'\n' == *$'\n'"${word:-.}"$'\n'* ]] || continue
      path+=("$word")
      commands=''
      if [[ $program != acmlab ]]; then
        help=$("$1" "${path[@]}" --help 2>&1)
        commands=$(_acmd_commands_in "$help")
      fi
    done
  fi

  # The long name of the last word, where that is a flag that takes a value.
  word=${COMP_WORDS[COMP_CWORD - 1]}
  if [[ $word =~ ^--?[A-Za-z][a-z-]*$ ]]; then
    flag=$(grep -E -- "^ +(-[A-Za-z], ?)?${word}[ ,]" <<<"$help" | sed -n -E 's/^ +(-[A-Za-z], ?)?(--[a-z-]+) [A-Z].*/\2/p')
  fi

  if [[ $current == -* ]]; then
    words=$(grep -o -E '(^|[[ ,])--?[A-Za-z][a-z-]*' <<<"$help" | tr -d '[ ,' | sort -u)
  elif [[ -n $flag ]]; then
    words=$(_acmd_values "$flag")
  elif [[ $program == acmctl && -z $commands ]]; then
    words=$(_acmd_values "${path[*]}")
  else
    words=$commands
  fi
  mapfile -t COMPREPLY < <(compgen -W "$words" -- "$current")
}

complete -o default -F _acmd_complete acmd acmd-map acmctl acmlab ib_acme

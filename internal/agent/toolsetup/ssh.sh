#!/bin/sh
# git runs this in place of ssh, which reads no proxy variable. It leaves alone a host that
# is in NO_PROXY, or for which ssh's own settings name a proxy.
export SANDSTILE_PROGRAM=@PROGRAM@

needs_proxy() {
  host=
  while read -r name value; do
    case $name in
      proxycommand | proxyjump) return 1 ;;
      hostname) host=$value ;;
    esac
  done
  case ,$NO_PROXY, in *,"$host",*) return 1 ;; esac
  [ -n "$host" ]
}

if ssh -G "$@" 2>/dev/null </dev/null | needs_proxy; then
  set -- -o 'ProxyCommand="$SANDSTILE_PROGRAM" connect %h %p' "$@"
fi
exec ssh "$@"

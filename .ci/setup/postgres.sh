# shellcheck shell=bash
# PostgreSQL with pgvector, and a cluster of which each test starts a copy of its own.
# The server does not run as root, so both lie where the user `nobody` can reach them.

export HERMES_TEST_POSTGRES=${HERMES_TEST_POSTGRES:-/var/tmp/hermes-ci/postgres}
CI_CACHE=$(dirname "$HERMES_TEST_POSTGRES") conda_env "$(basename "$HERMES_TEST_POSTGRES")" postgresql=17 pgvector

make_postgres_template() (
  local bin=$HERMES_TEST_POSTGRES/bin draft=$HERMES_TEST_POSTGRES/draft
  rm -rf "$draft"
  install -d -m 700 -o nobody -g nogroup "$draft"
  cd "$draft" || return
  echo 's3cr@t/pw' >../password
  setpriv --reuid=nobody --regid=nogroup --clear-groups "$bin/initdb" --pgdata=. --no-sync \
    --username=hermes --pwfile=../password --auth=scram-sha-256 --encoding=UTF8 --locale=C \
    --wal-segsize=1 >/dev/null
  # An authority, a certificate from it for `localhost`, and an authority that signed nothing.
  local new=("$bin/openssl" req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -days 3650)
  "${new[@]}" -subj /CN=authority -keyout ca.key -out ca.crt 2>/dev/null
  "${new[@]}" -subj /CN=stranger -keyout stranger.key -out stranger.crt 2>/dev/null
  "${new[@]}" -subj /CN=localhost -keyout server.key -out server.crt -CA ca.crt -CAkey ca.key \
    -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:FALSE 2>/dev/null
  chown nobody:nogroup ./*.key ./*.crt
  mv "$draft" "$HERMES_TEST_POSTGRES/template"
)
[[ -d $HERMES_TEST_POSTGRES/template ]] || make_postgres_template

# The same server without pgvector.
export HERMES_TEST_POSTGRES_PLAIN=$HERMES_TEST_POSTGRES-plain
CI_CACHE=$(dirname "$HERMES_TEST_POSTGRES") conda_env "$(basename "$HERMES_TEST_POSTGRES_PLAIN")" postgresql=17
[[ -d $HERMES_TEST_POSTGRES_PLAIN/template ]] || cp -a "$HERMES_TEST_POSTGRES/template" "$HERMES_TEST_POSTGRES_PLAIN/"

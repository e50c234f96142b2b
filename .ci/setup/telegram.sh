# shellcheck shell=bash
# npm's telegram-test-api: a Bot API server that somebody else wrote, for the gateway's smoke test.

telegram_dir=$CI_CACHE/telegram-test-api
telegram_port=${TELEGRAM_TEST_API_PORT:-23440}
if ! installed_from telegram-test-api 4.2.1; then
  npm install --silent --no-audit --no-fund --prefix "$telegram_dir" telegram-test-api@4.2.1
  echo 4.2.1 >"$telegram_dir/.installed"
fi
NODE_PATH=$telegram_dir/node_modules node -e \
  "new (require('telegram-test-api'))({host: '127.0.0.1', port: $telegram_port, storeTimeout: 600}).start()" &
at_exit "kill $!"
export TELEGRAM_TEST_API_URL=http://127.0.0.1:$telegram_port
curl -fsS -o /dev/null --retry 60 --retry-delay 1 --retry-connrefused "$TELEGRAM_TEST_API_URL/bot1/getMe" 2>/dev/null

"""Both stand-ins for Envoy in one: it needs what Envoy needs to start, and it carries traffic."""

import os
import sys
from pathlib import Path

import builtin_proxy
import envoy

envoy.wait_for_configuration()
os.environ["CONSUL_HTTP_TOKEN"] = Path(os.environ["NOMAD_SECRETS_DIR"], "si_token").read_text()
builtin_proxy.main(sys.argv[1])

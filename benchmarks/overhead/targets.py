"""How each measured server is started."""

import json
import os
import shutil
import sys
from pathlib import Path

KEY, MODEL = "benchmark-key", "m"
WATCHING = {"faithfulness": {"sample": 0, "cap": {}}}
NGINX_CONFIG = """
daemon off; master_process off; pid nginx.pid; error_log stderr;
events {{}}
http {{
  access_log off; keepalive_requests 1000000;
  client_body_temp_path .; proxy_temp_path .;
  fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
  upstream mock {{ server {upstream}; keepalive 64; keepalive_requests 1000000; }}
  server {{
    listen 127.0.0.1:{port};
    location / {{
      proxy_pass http://mock; proxy_http_version 1.1; proxy_set_header Connection "";
      proxy_buffering off;
    }}
  }}
}}
"""


def nginx(folder: Path, port: int, upstream: str) -> list[str]:
    program = shutil.which("nginx", path=os.environ["PATH"] + os.pathsep + "/usr/sbin")
    if program is None:
        sys.exit("nginx is not installed. Install it, or leave it out with --targets.")
    (folder / "nginx.conf").write_text(NGINX_CONFIG.format(port=port, upstream=upstream))
    return [program, "-p", str(folder), "-e", "stderr", "-c", "nginx.conf"]


def bare_relay(_folder: Path, port: int, upstream: str) -> list[str]:
    script = Path(__file__).with_name("bare_relay.py")
    return [sys.executable, str(script), str(port), f"http://{upstream}/v1"]


def cotgate(
    folder: Path, port: int, upstream: str, stage: object = WATCHING, **settings: object
) -> list[str]:
    config = {
        "version": 1,
        "store": f"sqlite:///{folder}/cotgate.db",
        "upstreams": {"mock": {"url": f"http://{upstream}/v1"}},
        "policies": {"default": [stage]},
    }
    file = folder / "cotgate.yaml"
    file.write_text(json.dumps(config | settings))
    return [sys.executable, "-m", "cotgate", "serve", f"--config={file}", f"--port={port}"]


def cotgate_keyed(folder: Path, port: int, upstream: str) -> list[str]:
    """Every limit is on, and too high to be reached."""
    limits = dict.fromkeys(("rpm", "tpm", "concurrency"), 10**12)
    key = {"name": "load", "key": KEY, "budget": {"tokens": 10**15, "money": 10**9}} | limits
    models = {MODEL: {"price": {"input": 1, "output": 2}}}
    return cotgate(folder, port, upstream, keys=[key], models=models)


TARGETS = {target.__name__: target for target in (nginx, bare_relay, cotgate, cotgate_keyed)}

"""How each measured server is started."""

import json
import os
import shutil
import sys
from pathlib import Path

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


def cotgate(folder: Path, port: int, upstream: str, stage: object = WATCHING) -> list[str]:
    config = {
        "version": 1,
        "store": f"sqlite:///{folder}/cotgate.db",
        "upstreams": {"mock": {"url": f"http://{upstream}/v1"}},
        "policies": {"default": [stage]},
    }
    file = folder / "cotgate.yaml"
    file.write_text(json.dumps(config))
    return [sys.executable, "-m", "cotgate", "serve", f"--config={file}", f"--port={port}"]


TARGETS = {"nginx": nginx, "bare_relay": bare_relay, "cotgate": cotgate}

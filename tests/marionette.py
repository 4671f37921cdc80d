"""A minimal client for Marionette, Firefox's remote protocol.

Playwright needs a WebDriver BiDi command, `emulation.setMediaFeaturesOverride`, that Firefox ESR
does not implement.
"""

import json
import os
import signal
import socket
import subprocess
from contextlib import contextmanager

from servers import wait_until

PREFERENCES = {
    "marionette.port": 0,  # Firefox picks a free port and writes it to `MarionetteActivePort`.
    "network.dns.disabled": True,
    "network.trr.mode": 5,
    "network.proxy.type": 0,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "dom.push.connection.enabled": False,
    "browser.region.network.url": "",
    "browser.newtabpage.enabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
}
KEY_CODES = {
    "Tab": "\ue004",
    "Enter": "\ue007",
    "Shift": "\ue008",
    "Control": "\ue009",
    "Alt": "\ue00a",
}


class Marionette:
    def __init__(self, stream):
        self._stream = stream
        self._read_message()  # The server's greeting.
        self.send_command("NewSession")

    def _read_message(self):
        length = int(b"".join(iter(lambda: self._stream.read(1) or b":", b":")))
        return json.loads(self._stream.read(length))

    def send_command(self, name, **parameters):
        message = json.dumps([0, 1, f"WebDriver:{name}", parameters]).encode()
        self._stream.write(b"%d:%b" % (len(message), message))
        self._stream.flush()
        _, _, error, result = self._read_message()
        assert error is None, error
        return result

    def evaluate_script(self, expression):
        return self.send_command("ExecuteScript", script=f"return {expression}", args=[])["value"]

    def click_element(self, selector):
        """Click the screen position of the element, even if another element covers it."""
        element = self.evaluate_script(f"document.querySelector({selector!r})")
        actions = [{"type": "pointerMove", "origin": element, "x": 0, "y": 0}]
        actions += [{"type": name, "button": 0} for name in ("pointerDown", "pointerUp")]
        self._perform_actions("pointer", actions)

    def press_keys(self, *shortcuts):
        """Press each of `shortcuts`, which are written like "a" or "Control+z"."""
        actions = []
        for shortcut in shortcuts:
            keys = [KEY_CODES.get(name, name) for name in shortcut.split("+")]
            actions += [{"type": "keyDown", "value": key} for key in keys]
            actions += [{"type": "keyUp", "value": key} for key in reversed(keys)]
        self._perform_actions("key", actions)

    def _perform_actions(self, device, actions):
        source = {"type": device, "id": device, "actions": actions}
        self.send_command("PerformActions", actions=[source])


@contextmanager
def launch_firefox(executable, profile_directory):
    """Start headless Firefox with DNS and background networking disabled."""
    lines = (f'user_pref("{key}", {json.dumps(value)});\n' for key, value in PREFERENCES.items())
    (profile_directory / "user.js").write_text("".join(lines))
    port_path = profile_directory / "MarionetteActivePort"
    with subprocess.Popen(
        [executable, "--headless", "--marionette", "--no-remote", "--profile", profile_directory],
        env=os.environ | {"HOME": str(profile_directory)},
        process_group=0,
    ) as process:
        try:
            wait_until(lambda: port_path.exists() and port_path.read_text(), timeout=120)
            address = ("127.0.0.1", int(port_path.read_text()))
            with socket.create_connection(address, 120) as client, client.makefile("rwb") as stream:
                yield Marionette(stream)
        finally:
            os.killpg(process.pid, signal.SIGKILL)

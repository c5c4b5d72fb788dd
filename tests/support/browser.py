"""Real Chromium, on the console of a test's cloud."""

import os
from contextlib import contextmanager, suppress

import yaml
from selenium.common import WebDriverException
from selenium.webdriver import ActionChains, Chrome, ChromeOptions, ChromeService, Keys

from netmuster.agent.linux.programs import locate
from netmuster.client.waiting import TimedOut, wait_for

_QUIET = (
    "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update disable-sync"
)


class Browser:
    def __init__(self, driver):
        self.driver = driver

    def log_in(self, url, clouds_file, cloud="netmuster"):
        self.driver.get(f"{url}/console/login")
        self.submit_login(clouds_file, cloud)

    def submit_login(self, clouds_file, cloud="netmuster"):
        """By the keyboard alone."""
        auth = yaml.safe_load(clouds_file.read_text())["clouds"][cloud]["auth"]
        wait_for(lambda: self.driver.switch_to.active_element.get_attribute("name") == "user", "the focus")
        self.driver.switch_to.active_element.send_keys(auth["username"], Keys.TAB, auth["password"], Keys.ENTER)
        self.await_text("Log out")

    def text(self, selector="body"):
        with suppress(WebDriverException):
            return (
                self.driver.execute_script("return document.querySelector(arguments[0])?.textContent", selector) or ""
            )
        return ""

    def await_text(self, words, selector="body"):
        def shown():
            return " ".join(self.text(selector).split())

        try:
            wait_for(lambda: words in shown(), f"{words!r} in {selector}", interval=0.1)
        except TimedOut as error:
            error.add_note(f"It shows: {shown()[:500]}")
            raise

    def press(self, selector):
        """Focuses it and presses Enter, as the live updates keep the focus where it is."""
        script = "const it = document.querySelector(arguments[0]); it?.focus(); return Boolean(it)"
        wait_for(lambda: self.driver.execute_script(script, selector), selector)
        self.type(Keys.ENTER)

    def run(self, script, *arguments):
        return self.driver.execute_script(script, *arguments)

    def type(self, *keys):
        ActionChains(self.driver).send_keys(*keys).perform()

    def resize(self, width):
        screen = {"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": False}
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)

    def reset(self):
        """For the next test, as if it had just been started."""
        self.driver.get("about:blank")
        self.driver.execute_cdp_cmd("Network.clearBrowserCookies", {})
        self.resize(1280)
        self.errors()

    def prefer(self, scheme):
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        self.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})

    def errors(self):
        return [entry["message"] for entry in self.driver.get_log("browser") if entry["level"] == "SEVERE"]


@contextmanager
def browser():
    options = ChromeOptions()
    options.binary_location = locate("chromium")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    only_loopback = "host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    for flag in (*_QUIET.split(), only_loopback, "window-size=1280,1000", *["no-sandbox"] * (os.geteuid() == 0)):
        options.add_argument(f"--{flag}")
    with Chrome(options, ChromeService(locate("chromedriver"))) as driver:
        yield Browser(driver)

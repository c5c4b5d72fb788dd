"""Horizon in a real browser."""

from selenium.webdriver import Keys
from selenium.webdriver.common.by import By
from selenium.webdriver.support.select import Select

from netmuster.client.waiting import wait_for
from tests.openstack.settings import PASSWORD

_IS_QUIET = "return document.readyState === 'complete' && window.jQuery?.active === 0"
_SET = "jQuery(arguments[0]).val(arguments[1]).change()"


class Dashboard:
    def __init__(self, browser, url):
        self._browser, self.driver, self._url = browser, browser.driver, url

    def log_in(self, user):
        self.driver.delete_all_cookies()
        self.driver.get(f"{self._url}/auth/login/")
        self.driver.find_element(By.ID, "id_username").send_keys(user, Keys.TAB, PASSWORD, Keys.ENTER)
        self._browser.await_text("Sign Out")

    def visit(self, path, *words):
        self.driver.get(f"{self._url}/{path}")
        self.shows(*words)

    def shows(self, *words, complaint=""):
        """Horizon puts a call that failed into a message, on a page that otherwise looks well."""
        for each in words:
            self._browser.await_text(each, "#content_body")
        self._settle()
        alerts = (
            "return jQuery('.alert-danger:visible, .alert-warning:visible').get().map(it => it.innerText).join(' ')"
        )
        assert " ".join(self.driver.execute_script(alerts).split()) == complaint

    def click(self, words, row=None):
        """A button or a link of the page or of its dialog. With `row`, one of the table's row that has that text."""
        scope = f"//tr[contains(., '{row}')]" if row else "//*[@id='modal_wrapper']" if self._dialog() else ""
        named = f"[normalize-space(.)='{words}' or @value='{words}']"
        found = wait_for(
            lambda: self.driver.find_elements(By.XPATH, f"{scope}//*[self::a or self::button or self::input]{named}"),
            words,
        )
        self.driver.execute_script("arguments[0].click()", found[-1])
        self._settle()

    def fill(self, button, complaint="", **fields):
        """In the dialog. A list's choice is named by part of its text."""
        wait_for(self._dialog, "the dialog")
        for name, value in fields.items():
            field = self._dialog().find_element(By.NAME, name)
            if field.tag_name == "select":
                options = Select(field).options
                value = next(it.get_attribute("value") for it in options if value in it.get_attribute("textContent"))
            self.driver.execute_script(_SET, field, value)
        self.click(button)
        wait_for(lambda: not self._dialog(), f"{button} to be accepted", 20)
        self.shows(complaint=complaint)

    def delete(self, button, row):
        self.click(button, row)
        self.fill(button)

    def _dialog(self):
        return self.driver.execute_script("return window.jQuery?.('#modal_wrapper .modal:visible').get(-1)")

    def _settle(self):
        wait_for(lambda: self.driver.execute_script(_IS_QUIET), "the page", 60, 0.1)

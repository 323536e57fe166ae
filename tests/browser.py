"""Starts the pinned Firefox without a screen, and keeps it off the network."""

import os

from selenium import webdriver

_SWITCHED_OFF = [
    "app.normandy.enabled",
    "app.update.auto",
    "browser.newtabpage.enabled",
    "browser.region.update.enabled",
    "browser.safebrowsing.blockedURIs.enabled",
    "browser.safebrowsing.downloads.enabled",
    "browser.safebrowsing.malware.enabled",
    "browser.safebrowsing.phishing.enabled",
    "browser.search.update",
    "datareporting.healthreport.uploadEnabled",
    "datareporting.policy.dataSubmissionEnabled",
    "dom.push.connection.enabled",
    "extensions.getAddons.cache.enabled",
    "extensions.systemAddon.update.enabled",
    "extensions.update.enabled",
    "media.gmp-manager.updateEnabled",
    "network.captive-portal-service.enabled",
    "network.connectivity-service.enabled",
    "toolkit.telemetry.enabled",
]
_PREFERENCES = dict.fromkeys(_SWITCHED_OFF, False) | {
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "services.settings.server": "data:,",
    "ui.systemUsesDarkTheme": 0,
}


def start_firefox(home):
    """With both paths given, selenium downloads nothing and reports nothing."""
    prefix = os.environ["WICK_BROWSER"]
    options = webdriver.FirefoxOptions()
    options.binary_location = f"{prefix}/bin/FirefoxApp/firefox"
    options.add_argument("--headless")
    for name, value in _PREFERENCES.items():
        options.set_preference(name, value)
    service = webdriver.FirefoxService(
        f"{prefix}/bin/geckodriver",
        env={
            "HOME": str(home),
            "TMPDIR": str(home),
            "PATH": os.defpath,
            "LD_LIBRARY_PATH": f"{prefix}/lib",
            "MOZ_CRASHREPORTER_DISABLE": "1",
            "MOZ_DISABLE_NONLOCAL_CONNECTIONS": "1",
            "MOZ_HEADLESS_WIDTH": "1400",
            "MOZ_HEADLESS_HEIGHT": "1000",
        },
    )
    return webdriver.Firefox(options, service)

"""Services whose provider is another Berth."""

from harness import Service
from running import quick_service

PROVIDER_KEY = "e2b_" + "face" * 10


def provider_service(account):
    return quick_service(account, SANDBOX_API_KEY=PROVIDER_KEY)


def settings_for(url):
    return {
        "SANDBOX_PROVIDER": "e2b",
        "SANDBOX_PROVIDER_URL": url,
        "SANDBOX_PROVIDER_API_KEY": PROVIDER_KEY,
    }


def service_on(provider_url, account, **options):
    return Service(account, **{**settings_for(provider_url), **options})

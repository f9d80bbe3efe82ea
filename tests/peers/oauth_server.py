"""django-oauth-toolkit as a process, with the little that a Django site must add."""

import os
import shutil
from pathlib import Path

import django
from django.conf import settings
from django.contrib.staticfiles.handlers import StaticFilesHandler
from django.core.management import call_command
from django.core.servers.basehttp import ThreadedWSGIServer, WSGIRequestHandler
from django.core.wsgi import get_wsgi_application

from tests.peers import child


def configure(options, database):
    settings.configure(
        SECRET_KEY="only-for-tests",
        ALLOWED_HOSTS=["127.0.0.1"],
        USE_TZ=True,
        USE_I18N=False,
        STATIC_URL="/static/",
        LOGIN_URL="/login/",
        ROOT_URLCONF="tests.peers.oauth_views",
        INSTALLED_APPS=[
            "django.contrib.auth",
            "django.contrib.contenttypes",
            "django.contrib.sessions",
            "django.contrib.staticfiles",
            "oauth2_provider",
        ],
        MIDDLEWARE=[
            "django.middleware.common.CommonMiddleware",  # Content-Length, hence keep-alive
            "django.contrib.sessions.middleware.SessionMiddleware",
            "django.contrib.auth.middleware.AuthenticationMiddleware",
        ],
        TEMPLATES=[
            {"BACKEND": "django.template.backends.django.DjangoTemplates", "APP_DIRS": True}
        ],
        DATABASES={
            "default": {
                "ENGINE": "django.db.backends.sqlite3",
                "NAME": database,
                # SQLite has no row locks, so concurrent writers must queue for the whole file.
                "OPTIONS": {
                    "transaction_mode": "IMMEDIATE",
                    "timeout": 60,
                    "init_command": "PRAGMA synchronous=OFF",
                },
            }
        },
        # The default hasher spends a third of a second on each registration's secret.
        PASSWORD_HASHERS=["django.contrib.auth.hashers.MD5PasswordHasher"],
        LOGGING={
            "version": 1,
            "disable_existing_loggers": False,
            "handlers": {"stderr": {"class": "logging.StreamHandler"}},
            "root": {"handlers": ["stderr"], "level": "WARNING"},
        },
        OAUTH2_PROVIDER={
            "OAUTH_DEVICE_VERIFICATION_URI": f"{options.issuer}/device/",
            "DEVICE_FLOW_INTERVAL": 1,
            "DCR_ENABLED": True,
            "DCR_REGISTRATION_PERMISSION_CLASSES": ("oauth2_provider.dcr.AllowAllDCRPermission",),
            "ACCESS_TOKEN_EXPIRE_SECONDS": options.token_lifetime,
            "REFRESH_TOKEN_REUSE_PROTECTION": True,
        },
        ADVERTISE_DEVICE_ENDPOINT=options.advertise_device_endpoint,
    )
    django.setup()


def create_tables(database, blank):
    """Migrating is most of the start-up, so the first server leaves a copy for the others."""
    if blank.exists():
        shutil.copy(blank, database)
        return
    call_command("migrate", verbosity=0)
    os.replace(shutil.copy(database, f"{blank}.{os.getpid()}"), blank)


class Handler(WSGIRequestHandler):
    disable_nagle_algorithm = True


def main():
    options, listener = child.start()
    database = Path(options.folder, "oauth.sqlite3")
    configure(options, database)
    create_tables(database, Path(options.blank_database))

    server = ThreadedWSGIServer(listener.getsockname(), Handler, bind_and_activate=False)
    server.socket.close()
    server.socket = listener
    server.server_name, server.server_port = listener.getsockname()
    server.setup_environ()
    server.set_app(StaticFilesHandler(get_wsgi_application()))
    server.serve_forever()


if __name__ == "__main__":
    main()

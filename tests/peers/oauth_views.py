"""The toolkit's own URLs, a login page, and the levers that tests pull under /test/."""

import json
import threading

from django.conf import settings
from django.contrib.auth import get_user_model, login
from django.http import HttpResponse, HttpResponseRedirect, JsonResponse
from django.urls import include, path
from django.utils import timezone
from oauth2_provider import views
from oauth2_provider.models import AccessToken, RefreshToken

LOGIN_PAGE = """<!doctype html><title>Log in</title>
<form method="post">
<label>User <input name="username" value="alice"></label> <button type="submit">Log in</button>
</form>"""

refreshes = []
outage = threading.Event()


def log_in(request):
    if request.method == "GET":
        return HttpResponse(LOGIN_PAGE)
    user, _ = get_user_model().objects.get_or_create(username=request.POST["username"])
    login(request, user)
    return HttpResponseRedirect(request.GET.get("next", "/device/"))


def metadata(request):
    response = views.OAuthServerMetadataView.as_view()(request)
    if not settings.ADVERTISE_DEVICE_ENDPOINT:
        return response
    endpoint = request.build_absolute_uri("/device-authorization/")
    return JsonResponse(json.loads(response.content) | {"device_authorization_endpoint": endpoint})


def token(request):
    if outage.is_set():
        return HttpResponse("<h1>Service Unavailable</h1>", status=503)
    if request.POST.get("grant_type") == "refresh_token":
        refreshes.append(request.POST.get("refresh_token"))
    return views.TokenView.as_view()(request)


def introspect(request):
    """The toolkit's RFC 7662 answer, without the credentials that its own endpoint asks for."""
    return views.IntrospectTokenView.get_token_response(request.POST["token"])


def count_refreshes(request):
    return JsonResponse({"count": len(refreshes)})


def revoke_access_tokens(request):
    # Expired, not deleted: a refresh token reads its scopes from its access token's row.
    return JsonResponse({"count": AccessToken.objects.update(expires=timezone.now())})


def revoke_grants(request):
    for refresh_token in RefreshToken.objects.filter(revoked=None):
        refresh_token.revoke()
    return revoke_access_tokens(request)


def set_outage(request):
    if request.POST["on"] == "true":
        outage.set()
    else:
        outage.clear()
    return JsonResponse({})


urlpatterns = [
    path("login/", log_in),
    path(".well-known/oauth-authorization-server", metadata),
    path("token/", token),
    path("test/introspect", introspect),
    path("test/refreshes", count_refreshes),
    path("test/revoke-access-tokens", revoke_access_tokens),
    path("test/revoke-grants", revoke_grants),
    path("test/outage", set_outage),
    path("", include("oauth2_provider.urls")),
]

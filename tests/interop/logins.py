"""One user's way into a secured cluster, in the settings of each client library."""

from dataclasses import dataclass
from pathlib import Path

from tests.harness.certificates import Authority, Credential
from tests.harness.provider import secret_of

_MODULES = {
    "PLAIN": "plain.PlainLoginModule",
    "SCRAM-SHA-256": "scram.ScramLoginModule",
    "SCRAM-SHA-512": "scram.ScramLoginModule",
    "OAUTHBEARER": "oauthbearer.OAuthBearerLoginModule",
}
_SECURITY = "org.apache.kafka.common.security"


def jaas(mechanism: str, **options: str) -> str:
    listed = "".join(f' {name}="{value}"' for name, value in options.items())
    return f"{_SECURITY}.{_MODULES[mechanism]} required{listed};"


@dataclass(frozen=True)
class Login:
    """Without a `mechanism`, the `certificate` says who it is."""

    authority: Authority
    user: str
    mechanism: str | None = "SCRAM-SHA-512"
    protocol: str = "SASL_SSL"
    password: str | None = None
    certificate: Credential | None = None
    token_url: str = ""

    @property
    def _secret(self) -> str:
        return self.password or secret_of(self.user)

    def librdkafka(self) -> dict[str, str]:
        """The franz-go program reads these too."""
        settings = {"security.protocol": self.protocol}
        settings |= self.authority.librdkafka_settings(self.certificate)
        if self.mechanism == "OAUTHBEARER":
            settings["sasl.oauthbearer.method"] = "oidc"
            settings["sasl.oauthbearer.token.endpoint.url"] = self.token_url
            settings["sasl.oauthbearer.client.id"] = self.user
            settings["sasl.oauthbearer.client.secret"] = self._secret
        elif self.mechanism:
            settings |= {"sasl.username": self.user, "sasl.password": self._secret}
        return settings | ({"sasl.mechanism": self.mechanism} if self.mechanism else {})

    def java(self, file: Path) -> Path:
        """Writes them to `file`, and returns that."""
        settings = {"security.protocol": self.protocol, **self.authority.settings(self.certificate)}
        if self.mechanism == "OAUTHBEARER":
            handler = f"{_SECURITY}.oauthbearer.OAuthBearerLoginCallbackHandler"
            settings["sasl.login.callback.handler.class"] = handler
            settings["sasl.oauthbearer.token.endpoint.url"] = self.token_url
            settings["sasl.oauthbearer.client.credentials.client.id"] = self.user
            settings["sasl.oauthbearer.client.credentials.client.secret"] = self._secret
        if self.mechanism:
            own = {"username": self.user, "password": self._secret}
            options = {} if self.mechanism == "OAUTHBEARER" else own
            settings["sasl.mechanism"] = self.mechanism
            settings["sasl.jaas.config"] = jaas(self.mechanism, **options)
        file.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
        return file

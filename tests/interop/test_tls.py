"""Stores as keytool and openssl write them, and stock clients over TLS."""

import shlex
import shutil
import socket
import ssl
import subprocess

import pytest

from tests.harness import BrokerError, free_port
from tests.harness.certificates import PASSWORD, Authority, openssl
from tests.harness.protocol import wait_for

from .programs import run_program

AUTHORIZER = "org.apache.kafka.metadata.authorizer.StandardAuthorizer"

# Java escapes these signs, and prints the e-mail address as a number and its encoded value.
SUBJECT = "CN=Doe\\, J\\+R \\= é,OU=Looms,EMAILADDRESS=a@b,DC=org"
JAVA_NAME = "CN=Doe\\, J\\+R \\= é,OU=Looms,1.2.840.113549.1.9.1=#1603614062,DC=org"


def keytool(command, *arguments):
    quick = ["-J-XX:TieredStopAtLevel=1", "-J-Dfile.encoding=UTF-8", "-noprompt"]
    words = ["env", "LC_ALL=C.UTF-8", "keytool", *quick, *command.split(), *map(str, arguments)]
    run_program([*words, "-storepass", PASSWORD])


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("authority"))


@pytest.fixture(scope="module")
def own(authority):
    return authority.issue("broker")


def secured(brokers, settings):
    broker = brokers.bobbin(cores=1)
    listeners = f"SSL://localhost:{broker.port},PLAINTEXT://{broker.host}:{free_port()}"
    broker.settings = {"listeners": listeners, **settings}
    return broker


def kcat(broker, settings, *arguments, stdin=b""):
    options = [word for key, value in settings.items() for word in ("-X", f"{key}={value}")]
    options += ["-X", "security.protocol=SSL", "-X", "ssl.endpoint.identification.algorithm=https"]
    return run_program(["kcat", "-b", f"localhost:{broker.port}", *options, *arguments], stdin)


def properties(path, settings):
    lines = (f"{key}={value}\n" for key, value in {"security.protocol": "SSL", **settings}.items())
    path.write_text("".join(lines))
    return path


def test_stores_of_openssl_serve_librdkafka(brokers, authority, own, tmp_path):
    secret = f"pass:{PASSWORD}"
    export = ["pkcs12", "-export", "-inkey", own.key, "-in", own.certificate, "-passout", secret]
    openssl(*export, "-legacy", "-certfile", authority.certificate, "-out", tmp_path / "legacy")
    openssl("pkcs8", "-topk8", "-in", own.key, "-passout", secret, "-out", tmp_path / "encrypted")
    openssl("rsa", "-traditional", "-in", own.key, "-out", tmp_path / "traditional")
    for name in ("encrypted", "traditional"):
        with (tmp_path / name).open("a") as bundle:
            bundle.write(own.certificate.read_text())
    settings = {"ssl.key.password": PASSWORD, "ssl.client.auth": "required"}
    broker = secured(brokers, authority.settings(own) | settings)
    client = authority.librdkafka_settings(own)
    stores = [own.store, *(tmp_path / name for name in ("legacy", "traditional", "encrypted"))]
    lines = b""
    for store in stores:
        broker.settings["ssl.keystore.location"] = store
        with broker:
            line = store.name.encode() * 50_000 + b"\n"
            kcat(broker, client, "-P", "-t", "t", stdin=line)
            lines += line
            assert kcat(broker, client, "-C", "-t", "t", "-e", "-Xfetch.wait.max.ms=10") == lines

    broker.settings["ssl.key.password"] = "another"
    with pytest.raises(BrokerError, match=r"ssl\.key\.password does not open the key"):
        broker.start()


def test_certificates_without_extensions_are_checked_like_any_other(brokers, authority, tmp_path):
    def issue(issuer, name, days=1):
        key, asked, certificate = (tmp_path / f"{name}.{kind}" for kind in ("key", "csr", "crt"))
        kind = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
        openssl("req", *kind, "-subj", "/CN=localhost", "-keyout", key, "-out", asked)
        signer = ["-CA", issuer.certificate, "-CAkey", issuer.key, "-days", str(days)]
        openssl("x509", "-req", "-in", asked, *signer, "-out", certificate)
        certificate.write_text(certificate.read_text() + key.read_text())
        return certificate

    def is_served(bundle, version):
        context = ssl.create_default_context(cafile=authority.certificate)
        context.verify_flags, context.maximum_version = ssl.VERIFY_DEFAULT, version
        context.load_cert_chain(bundle)
        try:
            plain = socket.create_connection((broker.host, broker.port))
            with context.wrap_socket(plain, server_hostname="localhost") as connection:
                connection.sendall(bytes.fromhex("0000000a 0012 0000 00000001 0000"))
                return connection.recv(1) != b""
        except OSError:
            return False

    good, expired = issue(authority, "good"), issue(authority, "expired", days=-1)
    forged = issue(Authority(tmp_path / "namesake"), "forged")
    settings = authority.settings() | {"ssl.keystore.location": good}
    with secured(brokers, settings | {"ssl.client.auth": "required"}) as broker:
        for version in (ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3):
            served = [is_served(each, version) for each in (good, expired, forged)]
            assert served == [True, False, False]


def test_a_jks_store_is_refused_with_a_command_that_converts_it(brokers, own, authority, tmp_path):
    store = tmp_path / "it's.jks"
    source = ["-srckeystore", own.store, "-srcstorepass", PASSWORD]
    keytool("-importkeystore -deststoretype JKS", *source, "-destkeystore", store)
    settings = {"ssl.keystore.location": store, "ssl.keystore.password": PASSWORD}
    broker = secured(brokers, settings)
    with pytest.raises(BrokerError, match="it is a JKS store"):
        broker.start()

    command = shlex.split(broker.log().split("Convert it with: ")[1])
    passwords = ["-srcstorepass", PASSWORD, "-deststorepass", PASSWORD]
    subprocess.run([*command, *passwords], check=True, capture_output=True)
    broker.settings["ssl.keystore.location"] = f"{store}.p12"
    with broker:
        assert b"1 brokers" in kcat(broker, authority.librdkafka_settings(), "-L")


def test_java_with_stores_of_keytool_is_known_by_name_and_renews_a_certificate(
    brokers, tools, authority, tmp_path
):
    keys, trusted, exported = (tmp_path / name for name in ("keys.jks", "trusted.jks", "java.crt"))
    keytool("-genkeypair -keyalg EC", "-dname", SUBJECT, "-keystore", keys)
    keytool("-exportcert", "-keystore", keys, "-file", exported)
    for alias, certificate in (("java", exported), ("authority", authority.certificate)):
        keytool("-importcert", "-alias", alias, "-file", certificate, "-keystore", trusted)
    trust = {"ssl.truststore.location": trusted, "ssl.truststore.password": PASSWORD}
    shown = {"ssl.keystore.password": PASSWORD, **trust}
    # Only its common name is the host's, which is enough for Java.
    first, renewed = (authority.issue(name, (), "/CN=localhost") for name in ("first", "renewed"))
    settings = {
        "ssl.keystore.location": first.store,
        "ssl.client.auth": "requested",
        "authorizer.class.name": AUTHORIZER,
        "super.users": f"User:{JAVA_NAME}",
    }
    java = properties(tmp_path / "java", {"ssl.keystore.location": keys, **shown})
    old_protocol = {"ssl.enabled.protocols": "TLSv1.2", **trust}
    anonymous = properties(tmp_path / "anonymous", old_protocol)

    with secured(brokers, shown | settings) as broker:

        def run(tool, command, *arguments, client=java, **options):
            server = ["--bootstrap-server", f"localhost:{broker.port}", "--command-config", client]
            return tools(tool, *server, *command.split(), *arguments, **options)

        refused = run("kafka-topics", "--create --topic t", client=anonymous, status=1)
        assert "Authorization failed" in refused.stdout + refused.stderr
        run("kafka-topics", "--create --topic t")
        line = "0123456789" * 50_000 + "\n"
        run("kafka-console-producer", "--topic t", stdin=line)
        read = "--topic t --partition 0 --offset 0 --max-messages 1"
        assert run("kafka-console-consumer", read).stdout == line

        # Kafka's operators replace the file, and then set its name again.
        prefix = "listener.name.ssl.ssl.keystore"
        alter = "--alter --entity-type brokers --entity-name 1 --add-config"
        change = f"{prefix}.location={first.store},{prefix}.password="
        refused = run("kafka-configs", alter, change + "another", status=1)
        assert "ssl.keystore.password does not open it" in refused.stderr
        shutil.move(renewed.store, first.store)
        run("kafka-configs", alter, change + PASSWORD)
        wait_for(lambda: 'reloads_total{listener="SSL"} 1' in broker.metrics(), "the reload")
        described = run("kafka-configs", "--describe --entity-type brokers --entity-name 1").stdout
        assert f"{prefix}.password=null sensitive=true" in described
        assert PASSWORD not in described + broker.log()

        own_client = ["--bootstrap-server", f"localhost:{broker.port}", "--command-config", java]
        load = ["--topic", "load", "--records", "3000", "--record-size", "1000", *own_client]
        # It reads back what it wrote, and fails at any difference.
        run_program([broker.binary, "bench", "produce", *load])
        run_program([broker.binary, "bench", "consume", "--topic", "load", *own_client])

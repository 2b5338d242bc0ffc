"""What the launcher adds to the config of the HAProxy that Serve puts in front of replicas."""

from collections.abc import Mapping

from slatewise_serve.admission import OVERLOADED

HOST = "SLATEWISE_HOST"
PATIENCE_MS = "SLATEWISE_PATIENCE_MS"
MOST_CALLS = "SLATEWISE_MOST_CALLS"
"""How many calls HAProxy lets each replica hold while the service is strained."""
ARRIVED = "x-slatewise-arrived"
"""The header that says when HAProxy took a call, in microseconds since the epoch."""
SHED = "x-slatewise-shed"
"""The header that says how many calls HAProxy has refused since it last said so."""

# A refusal costs a replica a quarter of a ranking or more, and HAProxy next to nothing. So for a
# second after any slow answer or refusal, HAProxy itself refuses calls beyond `MOST_CALLS`.

_RULES = """
    http-request set-var(txn.arrived) date(0,ms)
    http-request set-header {arrived} %[date(0,us)]
    acl slow date(-{patience_ms},ms),sub(txn.arrived) gt 0
    acl refused status 503
    acl refused res.hdr(grpc-status) -m str 8
    acl strained var(proc.strained_until),sub(txn.arrived) gt 0
    acl ranking path_end -i /recommend /rerank
    http-response set-var(proc.strained_until) date(1000,ms) if slow || refused
{{%- for backend in {backends} %}}
    http-request set-var(txn.replicas) nbsrv({{{{ backend.name }}}}) if strained
    acl crowded be_conn({{{{ backend.name }}}}),div(txn.replicas) ge {calls}
    http-request set-var(proc.shed) var(proc.shed,0),add(1) if strained ranking crowded
    http-request return {refusal} if strained ranking crowded
{{%- endfor %}}
    http-request del-header {shed}
    acl untold var(proc.shed,0) -m int gt 0
    acl counted path_end -i /recommend /rerank /metrics
    http-request set-header {shed} %[var(proc.shed)] if untold counted
    http-request set-var(proc.shed) int(0) if untold counted"""
_HTTP_REFUSAL = (
    f"""status 503 content-type application/json string '{{"error":"{OVERLOADED}"}}'"""
    " hdr retry-after 1"
)
_GRPC_REFUSAL = (
    "status 200 hdr content-type application/grpc hdr grpc-status 8"
    f' hdr grpc-message "{OVERLOADED}"'
)


def amended(template: str, environment: Mapping[str, str]) -> str:
    """Serve's Jinja template with the public address, arrival times and shedding."""

    def rules(backends: str, refusal: str) -> str:
        return _RULES.format(
            arrived=ARRIVED,
            shed=SHED,
            patience_ms=environment[PATIENCE_MS],
            backends=backends,
            calls=environment[MOST_CALLS],
            refusal=refusal,
        )

    edits = {
        "{{ config.frontend_host }}": environment[HOST],
        "{{ config.grpc_frontend_host }}": environment[HOST],
        "{{ healthz_rules|safe }}": "{{ healthz_rules|safe }}" + rules("backends", _HTTP_REFUSAL),
        "{{ grpc_healthz_rules|safe }}": "{{ grpc_healthz_rules|safe }}"
        + rules("grpc_backends", _GRPC_REFUSAL),
        # Serve turns "no replica is up" into a 500, which no client would try again.
        "errorfile 503 {{ config.error_file_path }}": "",
        # Every call would be formatted and sent to a syslog port that nobody listens on.
        "log {{ config.log_target }} local0 info": "",
        # No name needs resolving, and HAProxy would otherwise try the machine's DNS server.
        "\ndefaults\n": "\nresolvers default\n    nameserver none 127.0.0.1:53\ndefaults\n",
    }
    for old, new in edits.items():
        if old not in template:
            raise RuntimeError(f"Ray's HAProxy template no longer holds {old}")
        template = template.replace(old, new)
    return template

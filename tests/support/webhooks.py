"""Payloads in the shapes that their senders document."""


def alertmanager(name, status="firing", summary="The disk is 97% full."):
    labels = {"alertname": name, "instance": "db-1", "severity": "critical"}
    alert = {
        "status": status,
        "labels": labels,
        "annotations": {"summary": summary},
        "startsAt": "2026-03-01T03:12:00Z",
        "endsAt": "0001-01-01T00:00:00Z",
        "generatorURL": "http://prometheus.example.com/graph",
        "fingerprint": "c4a1e0d27b9f5a36",
    }
    return {
        "version": "4",
        "groupKey": f'{{}}:{{alertname="{name}"}}',
        "truncatedAlerts": 0,
        "status": status,
        "receiver": "oncall",
        "groupLabels": {"alertname": name},
        "commonLabels": labels,
        "commonAnnotations": alert["annotations"],
        "externalURL": "http://alertmanager.example.com",
        "alerts": [alert],
    }


def grafana(name):
    payload = alertmanager(name)
    payload["alerts"][0] |= {"values": {"B": 97.2}, "panelURL": ""}
    return payload | {
        "version": "1",
        "orgId": 1,
        "title": f"[FIRING:1] {name}",
        "state": "alerting",
    }


def github(kind, number, action="opened"):
    """`kind` is `issue` or `pull_request`."""
    item = {
        "number": number,
        "html_url": f"https://github.example.com/shop/till/{kind}/{number}",
        "title": f"Totals are wrong ({number})",
        "body": "1 + 1 gives 3 & more.",
        "user": {"login": "reporter"},
    }
    return {"action": action, kind: item, "repository": {"full_name": "shop/till"}}

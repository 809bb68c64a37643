"""Log lines, as text or as JSON with the ids of the exchange that they are about."""

import contextvars
import datetime
import json
import logging
import weakref
from enum import StrEnum

from cotgate.core.exchange import Exchange

log = logging.getLogger("cotgate")


class _CurrentExchange:
    """It is held weakly, since an idle connection's timer keeps the context of its last request."""

    _reference = contextvars.ContextVar[weakref.ref[Exchange] | None]("exchange", default=None)

    def set(self, exchange: Exchange | None) -> None:
        self._reference.set(weakref.ref(exchange) if exchange else None)

    def get(self) -> Exchange | None:
        reference = self._reference.get()
        return reference() if reference else None


current_exchange = _CurrentExchange()


class Withheld(Exception):
    """Stands in the log for an exception whose message may quote what a policy redacts."""


def _without_quotations(record: logging.LogRecord) -> bool:
    exchange = current_exchange.get()
    _, error, frames = record.exc_info or (None, None, None)
    if exchange and exchange.screens and error and not isinstance(error, Withheld):
        stand_in = Withheld(f"{type(error).__name__}, whose message the policy's rules keep out")
        record.exc_info = Withheld, stand_in, frames
    return True


log.addFilter(_without_quotations)


class LogFormat(StrEnum):
    TEXT = "text"
    JSON = "json"


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        moment = datetime.datetime.fromtimestamp(record.created, datetime.UTC)
        line = {"time": moment.isoformat(timespec="milliseconds"), "level": record.levelname}
        line |= {
            "logger": record.name,
            "message": record.getMessage(),
            **getattr(record, "facts", {}),
        }
        if exchange := current_exchange.get():
            line["exchange_id"] = exchange.id
            if exchange.traceparent:
                line["trace_id"], line["span_id"] = exchange.traceparent.split("-")[1:3]
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return json.dumps(line)


def configure_logs(form: LogFormat) -> None:
    """JSON is for a log store, so it also gets a line for each exchange."""
    logging.basicConfig(format="%(asctime)s %(levelname)s %(name)s: %(message)s")
    for handler in logging.getLogger().handlers:
        handler.addFilter(_without_quotations)  # For the loggers of plugins and libraries.
    if form is LogFormat.JSON:
        log.setLevel(logging.INFO)
        logging.captureWarnings(True)
        for handler in logging.getLogger().handlers:
            handler.setFormatter(_JsonFormatter())


def log_exchange(exchange: Exchange) -> None:
    if log.isEnabledFor(logging.INFO):
        facts = {name: getattr(exchange, name) for name in ("status", "error", "policy", "key")}
        facts |= {"model": exchange.request.model[:200], "duration": round(exchange.duration, 4)}
        log.info("exchange", extra={"facts": facts | {"tokens": exchange.usage.total}})

"""Errors in OpenAI's shape."""

from collections.abc import Mapping
from typing import Any

from fastapi import Request
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect


class ApiError(Exception):
    """
    Args:
        code: A name that a program can test for.
        param: The field of the request that is at fault.
    """

    def __init__(
        self,
        message: str,
        status: int = 400,
        code: str | None = None,
        param: str | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(message)
        self.status = status
        self.code = code
        self.param = param
        self.headers = headers

    def body(self) -> dict[str, Any]:
        kind = "invalid_request_error"
        if self.status == 429:
            kind = "rate_limit_error"
        elif self.status >= 500:
            kind = "server_error"
        return {"error": {"message": str(self), "type": kind, "param": self.param, "code": self.code}}

    def response(self) -> JSONResponse:
        return JSONResponse(self.body(), self.status, self.headers)


def field_error(param: str, cause: str, status: int = 400, code: str | None = None) -> ApiError:
    return ApiError(f"{param}: {cause}", status, code, param)


def server_fault() -> ApiError:
    """The cause may name the server's files, so only the log has it."""
    return ApiError("The server failed to answer. Its log has the cause.", 500)


def client_gone() -> ApiError:
    """Nobody reads it. 499 is what nginx logs for this."""
    return ApiError("The client closed the connection.", 499)


async def respond_to_error(request: Request, error: Exception) -> JSONResponse:
    if isinstance(error, ApiError):
        return error.response()
    if isinstance(error, ClientDisconnect):
        return client_gone().response()
    if isinstance(error, HTTPException):
        message = f"{request.method} {request.url.path}: {error.detail}"
        return ApiError(message, error.status_code, headers=error.headers).response()
    return server_fault().response()

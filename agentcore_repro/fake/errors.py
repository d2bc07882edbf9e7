"""The service's refusals."""

CODES = {
    400: "ValidationException",
    402: "ServiceQuotaExceededException",
    403: "AccessDeniedException",
    404: "ResourceNotFoundException",
    409: "RetryableConflictException",
    413: None,  # comes from in front of the service, with no code and no body
    429: "ThrottledException",
    500: "ServiceException",
}


class ServiceError(Exception):
    """Becomes an HTTP error reply."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status
        self.code = CODES.get(status)


class Unsupported(ServiceError):
    """Something that the service does and the fake does not. No AWS SDK retries a 501."""

    def __init__(self, what: str) -> None:
        super().__init__(501, f"{what} is not implemented by FakeMemory")
        self.code = "NotImplemented"

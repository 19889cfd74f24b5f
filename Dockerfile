FROM python:3.11-slim-bookworm AS build
RUN pip install --no-cache-dir uv
WORKDIR /source
COPY . .
# The lock file pins the versions. It lists the development tools too, which are not installed.
RUN uv venv /opt/harness \
 && uv pip install --python /opt/harness --compile-bytecode --constraints requirements.lock ".[s3]"

FROM python:3.11-slim-bookworm
RUN useradd --create-home --uid 1000 harness && install -d -o harness -m 700 /data
COPY --from=build /opt/harness /opt/harness
ENV PATH=/opt/harness/bin:$PATH HARNESS_HOME=/data XDG_CACHE_HOME=/data/cache
USER harness
WORKDIR /home/harness
VOLUME /data
EXPOSE 8000
ENTRYPOINT ["harness"]
CMD ["up", "--host", "0.0.0.0"]

# From the repository's root: docker build -f deploy/Dockerfile -t citewell .
FROM python:3.11-slim-trixie AS build
WORKDIR /src
COPY . .
RUN python -m venv /opt/citewell \
    && /opt/citewell/bin/pip install --no-cache-dir --constraint constraints.txt .

FROM python:3.11-slim-trixie
RUN apt-get update \
    && apt-get install -y --no-install-recommends chromium-headless-shell fonts-noto-cjk postgresql-client tini \
    && rm -rf /var/lib/apt/lists/* \
    && groupadd --gid 10001 citewell \
    && useradd --uid 10001 --gid 10001 --create-home --home-dir /var/lib/citewell citewell
COPY --from=build /opt/citewell /opt/citewell
ENV PATH=/opt/citewell/bin:$PATH CITEWELL_HOME=/var/lib/citewell
USER 10001:10001
WORKDIR /var/lib/citewell
EXPOSE 8000
# tini collects the processes that Chromium leaves behind.
ENTRYPOINT ["tini", "--", "citewell"]
CMD ["api", "--host", "0.0.0.0"]

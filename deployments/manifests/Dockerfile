# From the repository's root: docker build -f deployments/manifests/Dockerfile -t slatewise .
FROM python:3.14-slim

# Such as [feast,onnx]. For plugins of your own, build an image on top of this one.
ARG EXTRAS=""
RUN --mount=type=bind,target=/source \
    pip install --no-cache-dir --constraint /source/constraints.txt "/source${EXTRAS}"

# Compiled kernels are cached under HOME, which has to be writable for whichever user runs.
ENV HOME=/tmp RAY_USAGE_STATS_ENABLED=0
USER 1000:1000
WORKDIR /catalog
EXPOSE 8000 9000
HEALTHCHECK --start-period=5m --interval=10s \
    CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/readyz')"]
ENTRYPOINT ["slatewise"]
# It will not start without SLATEWISE_TOKEN or SLATEWISE_ALLOW_ANONYMOUS=1.
CMD ["serve", "slatewise.yaml", "--host", "0.0.0.0"]

# The hybridcam image. `hybridcam image build` builds it and converts it to an Apptainer SIF.
ARG BASE=debian:bookworm-slim
# An environment of pixi.toml: image, or gpu for TensorFlow with CUDA.
ARG ENVIRONMENT=image

# The environment depends on the manifests alone, so a change to the source does not rebuild it.
# The optional secret `certificates` is a CA bundle, for networks that inspect TLS.
FROM ${BASE} AS environment
ARG ENVIRONMENT
RUN apt-get update \
 && apt-get install --yes --no-install-recommends ca-certificates python3-venv
WORKDIR /opt/hybridcam
COPY pixi.toml pyproject.toml ./
COPY env/install_pixi.py env/conda-pypi-map.json env/
RUN --mount=type=secret,id=certificates \
    if [ -s /run/secrets/certificates ]; then \
      export SSL_CERT_FILE=/run/secrets/certificates PIP_CERT=/run/secrets/certificates; \
    fi \
 && python3 -m venv /opt/bootstrap \
 && /opt/bootstrap/bin/pip install --no-cache-dir py-rattler==0.30.0 \
 && /opt/bootstrap/bin/python env/install_pixi.py /opt/pixi \
 && touch README.md \
 && /opt/pixi/bin/pixi install --environment "$ENVIRONMENT" --skip hybridcam \
 && ln -s ".pixi/envs/$ENVIRONMENT" prefix \
 && rm -rf /root/.cache prefix/lib/python3.12/site-packages/tensorflow/include prefix/share/doc prefix/share/man \
 && { prefix/bin/python -m compileall -qq -j0 -x '/tests?/' prefix/lib/python3.12 || true; }

FROM environment
# CAM's configure is a Perl program, and its build scripts are csh.
RUN apt-get update \
 && apt-get install --yes --no-install-recommends perl tcsh \
 && rm -rf /var/lib/apt/lists /opt/bootstrap /opt/pixi pixi.lock
COPY env/image-entry.sh bin/hybridcam
COPY . /source
RUN --mount=type=secret,id=certificates \
    if [ -s /run/secrets/certificates ]; then export PIP_CERT=/run/secrets/certificates; fi \
 && prefix/bin/python -m venv /installer \
 && /installer/bin/pip --python prefix/bin/python install --no-cache-dir --no-deps --root-user-action ignore /source \
 && ln -s hybridcam bin/create_case \
 && HYBRIDCAM_CACHE=/opt/hybridcam prefix/bin/python -P -c 'import cam_mods.library as it; [*map(it.build_library, it.VECTOR_FLAGS)]' \
 && rm -r /installer /source
ENV PATH=/opt/hybridcam/bin:/opt/hybridcam/prefix/bin:/usr/local/bin:/usr/bin:/bin \
    LANG=C.UTF-8 \
    PYTHONNOUSERSITE=1
ENTRYPOINT ["hybridcam"]

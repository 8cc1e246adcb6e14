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

FROM environment AS package
COPY LICENSE README.md pyproject.toml /source/
COPY aquaplanet /source/aquaplanet
COPY cam_mods /source/cam_mods
COPY case_scripts /source/case_scripts
COPY namelists /source/namelists
COPY nn_tools /source/nn_tools
RUN --mount=type=secret,id=certificates \
    if [ -s /run/secrets/certificates ]; then export PIP_CERT=/run/secrets/certificates; fi \
 && /opt/bootstrap/bin/pip --python prefix/bin/python install --no-cache-dir --no-deps --target /package /source \
 && rm -r /package/bin \
 && PYTHONPATH=/package HYBRIDCAM_CACHE=/compiled prefix/bin/python -c \
    'from cam_mods.library import build_library; build_library()'

FROM ${BASE}
ARG ENVIRONMENT
# CAM's configure is a Perl program, and its build scripts are csh.
RUN apt-get update \
 && apt-get install --yes --no-install-recommends perl tcsh \
 && rm -rf /var/lib/apt/lists
COPY --from=environment /opt/hybridcam /opt/hybridcam
COPY --from=package /package /opt/hybridcam/.pixi/envs/${ENVIRONMENT}/lib/python3.12/site-packages
COPY --from=package /compiled/coupler /opt/hybridcam/coupler
COPY env/image-entry.sh /opt/hybridcam/bin/hybridcam
COPY env/image-entry.sh /opt/hybridcam/bin/create_case
ENV PATH=/opt/hybridcam/bin:/opt/hybridcam/prefix/bin:/usr/local/bin:/usr/bin:/bin \
    ESMFMKFILE=/opt/hybridcam/prefix/lib/esmf.mk \
    LANG=C.UTF-8 \
    PYTHONNOUSERSITE=1
ENTRYPOINT ["hybridcam"]

# `kubectl apply -k deploy/kubernetes`. See docs/guides/deploy.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [relay.yaml]
images:
  - name: sendoff
    newName: sendoff # the registry path that you pushed the image to
    newTag: 0.2.0
# The ConfigMap keeps its name, so the running pods get an edited file and apply it.
generatorOptions:
  disableNameSuffixHash: true
configMapGenerator:
  - name: sendoff
    # Add the database's ca.pem, if its URLs end in ?ssl-ca=ca.pem.
    files: [sendoff.toml]

# `kubectl apply -k deploy/kubernetes`. See docs/guides/deploy.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [relay.yaml]
images:
  - name: sendoff
    newName: sendoff # the registry path that you pushed the image to
    newTag: 0.1.0
# The ConfigMap's name has a hash of its content, so editing the file replaces the pods.
configMapGenerator:
  - name: sendoff
    # Add the database's ca.pem, if its URLs end in ?ssl-ca=ca.pem.
    files: [sendoff.toml]

# `kubectl apply -k deploy/kubernetes`. See docs/guides/deploy.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [relay.yaml]
images:
  - name: sendoff
    newName: sendoff # where you have pushed it
    newTag: 0.1.0
# The map's name follows its content, so a change of the file replaces the pods.
configMapGenerator:
  - name: sendoff
    # Add the database's ca.pem, if its URLs end in ?ssl-ca=ca.pem.
    files: [sendoff.toml]

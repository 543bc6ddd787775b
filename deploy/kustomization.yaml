apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: runout
resources:
  - kubernetes/network.yaml
  - kubernetes/statefulset.yaml
images:
  # Built from fleet.Dockerfile. Use a new tag for each fleet file: nodes cache images by tag.
  - name: runout-fleet
    newName: registry.example.com/runout-fleet
    newTag: 0.1.0-1
configMapGenerator:
  - name: runout
    literals:
      - OUT=s3://example-bucket/runout
      - AWS_REGION=us-east-1
      - RUNOUT_BROKERS=kafka.example.com:9093
      - RUNOUT_KAFKA_SECURITY_PROTOCOL=SASL_SSL
      - RUNOUT_KAFKA_SASL_MECHANISM=SCRAM-SHA-256
      - RUNOUT_KAFKA_SASL_USERNAME=runout

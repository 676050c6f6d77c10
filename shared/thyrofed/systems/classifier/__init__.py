"""The system `classifier`: one timm network for one yes/no label on ultrasound."""
